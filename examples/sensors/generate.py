"""Write readings.csv: a seeded, invented week of three greenhouse sensors, with known faults."""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

HOURS = 7 * 24
# The mean temperature, and how far it swings over a day.
SENSORS = {"north": (14.0, 5.0), "south": (22.0, 7.0), "cellar": (9.0, 0.8)}
OFFLINE = {("south", hour) for hour in range(50, 56)} | {("cellar", 120)}
# Each leaves a temperature that is ordinary at some other hour or place.
SPIKES = {("north", 27): 9.0, ("south", 86): -12.0, ("cellar", 140): 6.0}
WET = ("north", 100)
STUCK = {("north", hour) for hour in range(130, 138)}
LOST = {("cellar", hour) for hour in range(70, 74)}
# From this hour on, the sensor's humidity reads 12 points too high.
MISCALIBRATED = ("cellar", 96)


def readings():
    random = np.random.default_rng(0)
    for hour in range(HOURS):
        time = datetime(2025, 5, 5) + timedelta(hours=hour)
        for sensor, (mean, swing) in SENSORS.items():
            warmth = swing * np.sin((hour - 9) * np.pi / 12)
            temperature = mean + warmth + random.normal(0, 0.25) + SPIKES.get((sensor, hour), 0)
            humidity = 250 if (sensor, hour) == WET else 65 - 2 * warmth + random.normal(0, 1.5)
            if sensor == MISCALIBRATED[0] and hour >= MISCALIBRATED[1]:
                humidity += 12
            if (sensor, hour) in STUCK:
                humidity = 71
            if (sensor, hour) in LOST:
                continue
            if (sensor, hour) in OFFLINE:
                temperature = humidity = -999
            yield time.isoformat(timespec="minutes"), sensor, f"{temperature:.1f}", round(humidity)


def write(path):
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", "sensor", "temperature", "humidity"])
        writer.writerows(readings())


if __name__ == "__main__":
    write(Path(__file__).with_name("readings.csv"))
