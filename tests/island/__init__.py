"""A small Internet in network namespaces of its own, with no route to the real one."""
