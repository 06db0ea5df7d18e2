"""Runs jobs on a fleet while its parts fail, and checks what the clients and the jobs saw."""
