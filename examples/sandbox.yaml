# A sandbox to work in for a while. If it is forgotten it pauses, and its files stay.
lifetime: 15m
on_expiry: pause
workdir: /home/user
env:
  PYTHONUNBUFFERED: 1
limits:
  cpu: 0.5
  memory: 256MiB
labels:
  example: desk
