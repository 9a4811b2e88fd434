"""What the Python drivers share."""

import sys


def serve(driver):
    """Answers each command of story_test.go with what the driver's method of that name yields."""
    for line in sys.stdin:
        command, *args = line.rstrip("\n").split("\t")
        for answer in getattr(driver, command.replace("-", "_"))(*args) or ():
            print(answer)
        print(".", flush=True)


def parse(record):
    """Returns a record as the keyword arguments that both libraries' producers take."""
    partition, key, value, header = record.encode().split(b",")
    return {"partition": int(partition), "key": key, "value": value, "headers": [("h", header)]}


def show(offset, partition, key, value, headers):
    return f"{offset} {partition},{key.decode()},{value.decode()},{dict(headers)['h'].decode()}"
