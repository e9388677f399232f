# `feedlined --help` lists the settings. Run `systemctl restart feedlined` after a change.
version: 1
listen: unix:/run/feedline/socket

# Every client can read all that lies beneath these, as far as the user feedlined can.
data-root: [/srv/feedline]
allow-group: [feedline]

memory-limit: 4GiB
user-clients: 256
user-pipelines: 32
# user-memory-limit: 2GiB
# metrics: 127.0.0.1:9464
