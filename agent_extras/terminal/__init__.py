"""The terminal, as a front end over a Session. Begin with app.py.

prompt_toolkit and rich are slow to load, so the modules that use them (line_editor, live_input and markdown) are
imported only once there is a terminal to use them on.
"""
