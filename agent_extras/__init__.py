import argparse


def add_arguments(p: argparse.ArgumentParser) -> None:
    pass


def attach(a: object) -> None:
    pass
