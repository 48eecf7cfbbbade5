"""Why a row got its labels: the words, the columns and the other labels that moved each one."""
