# Paths start at this file's folder.
version: 1
data-root:
  - données
  - 007
threads: 3
memory-limit: 256MiB
libjpeg-only: true
log-format: text
