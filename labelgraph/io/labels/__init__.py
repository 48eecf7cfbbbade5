"""The labels of a table, in whatever way they are stored.

Every layout becomes one of two things: yes/no cells with one column per label (``flags``), or
cells that list tags (``tags``). ``training`` works out how a file stores its labels and notes that
in the schema, and ``new_files`` reads later files by those notes.
"""
