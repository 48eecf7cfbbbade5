"""Variable elimination, compiled once for a structure into a straight-line program.

The program is an arithmetic circuit (Darwiche 2003) in log space, with two operations: the sum
of two scores, and a choice between two. Reading a choice as a maximum gives the best set; reading
it as a log-sum-exp gives log Z, and running the program backwards then gives every marginal.
"""
