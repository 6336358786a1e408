"""Prints made-up orders as CSV. The same day always gives the same orders."""

import random
import sys

REGIONS = ["east", "north", "south", "west"]


def main(day: str) -> None:
    chance = random.Random(day)
    print("id,region,cents")
    for order in range(chance.randint(150_000, 250_000)):
        cents = "" if chance.random() < 0.005 else chance.randint(100, 50_000)
        print(f"{order},{chance.choice(REGIONS)},{cents}")


if __name__ == "__main__":
    main(sys.argv[1])
