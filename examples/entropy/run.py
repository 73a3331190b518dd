"""Random numbers for one request, in a stream that ends by itself, tainted for what they are."""

from localmesh import Mesh, say


def main() -> None:
    with Mesh() as mesh:
        node = mesh.node("planner")
        for request, seed in ("request_1", ""), ("request_2", "--seed 7"):
            say(f"Jitter for {request}, {'from a seed' if seed else 'unseeded'}")
            route = f"read.ephemeral.planner.{request}.jitter"
            node.run("ephemeral", route, "--ttl", "5m", "--entropy", 2, "--correlation", request,
                     *seed.split())
            for row in node.run("sub", route, "--from", "start", "--count", 2, "--envelope").rows:
                print(row["value"], *row["envelope"]["taints"])

        say("A stream ends when its time is up, or when it is told to")
        node.run("ephemeral", route, "--end")
        print(node.run("replay", route, status=1).err, end="")


if __name__ == "__main__":
    main()
