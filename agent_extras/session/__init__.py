"""Session, and what it is made of. Begin with session.py."""
