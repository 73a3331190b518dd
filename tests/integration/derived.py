"""What the tests of derived routes share."""

import json


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def publish(node, route, rows):
    node.run("pub", route, "--format", "jsonl", input=jsonl(rows))


def first(node, route, count, *more):
    """The first records of a retained route, once it has that many."""
    return node.run("sub", route, "--from", "start", "--count", count, "--format", "jsonl",
                    *more).rows
