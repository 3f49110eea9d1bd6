# An invented week of greenhouse readings, written by generate.py.
input: readings.csv
output: ../../out/sensors.csv
key: [sensor, time]

rules:
  - name: lost-readings
    column: time
    detector: gap
    group_by: sensor
    action: keep
    reason: Every sensor should report once an hour.

  - name: offline
    columns: [temperature, humidity]
    detector: sentinel
    values: [-999]
    order_by: time
    group_by: sensor
    action: impute
    with: interpolate
    max_gap: 3h
    reason: The logger writes -999 when a sensor does not answer. A long outage stays empty.

  - name: impossible-humidity
    column: humidity
    detector: range
    min: 0
    max: 100
    action: set_null
    reason: Relative humidity is a percentage; water on the probe reads higher.

  - name: stuck
    column: humidity
    detector: flatline
    window: 6h
    order_by: time
    group_by: sensor
    action: set_null
    reason: A working probe does not repeat one value for six hours.

  # These values are ordinary for the week, but not for their hour of the day.
  - name: spike
    column: temperature
    detector: seasonal
    order_by: time
    group_by: sensor
    action: impute
    reason: A greenhouse does not jump for one hour; the expected value replaces it.

  - name: miscalibrated
    column: humidity
    detector: level_shift
    order_by: time
    group_by: sensor
    action: keep
    reason: A lasting step suggests that the probe needs calibration.

checks:
  max_flagged: 5%
