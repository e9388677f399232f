"""One of several trainers. It says when it is ready, and runs an epoch once it is told to."""

import json
import sys
import time

import loaders


def main():
    name, arguments = json.loads(sys.argv[1])
    batches = getattr(loaders, name)(**arguments)
    next(batches)
    print("ready", flush=True)
    sys.stdin.readline()
    images = 0
    for size in batches:
        images += size
        end = time.monotonic()
        if images >= int(sys.argv[2]):
            break
    print(json.dumps([images, end]), flush=True)
    sys.stdin.read()  # Stays, to be measured.


if __name__ == "__main__":
    main()
