"""What runs the probe: this machine, and a guest with cgroup v2."""
