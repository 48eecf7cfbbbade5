"""The file formats: one file each, which defines a ``Format``, and one line in ``registry``."""
