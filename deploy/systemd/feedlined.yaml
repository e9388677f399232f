# `feedlined --help` lists the settings. Run `systemctl restart feedlined` after a change.
version: 1
listen: unix:/run/feedline/socket

# Every client can read all that lies beneath these, as far as the user feedlined can.
data-root: [/srv/feedline]
allow-group: [feedline]

# By default, this follows the machine's memory, or the unit's MemoryMax= if that is less. The daemon
# uses up to 1.15 times as much plus 64 MiB, and a CUDA context for each GPU.
# memory-limit: 4GiB
# Indexes and samples are kept in /var/cache/feedline. By default, samples take up to 16 GiB of it.
# cache-limit: 200GiB
user-clients: 256
user-pipelines: 32
# user-memory-limit: 2GiB
# metrics: 127.0.0.1:9464
