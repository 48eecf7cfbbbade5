"""The work behind each command: from files to files, with a summary that JSON can hold."""
