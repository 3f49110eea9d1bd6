from outlier_pipeline import Pipeline

RANGE = {"column": "x", "detector": "range", "max": 1e9, "action": "keep", "reason": "Test."}


def create_pipeline(checks, rules=(RANGE,), **settings):
    return Pipeline.from_dict({"rules": rules, "checks": checks, **settings})


def get_checks(result, name):
    return [check for check in result.summary["checks"] if check["name"] == name]


def get_check(result, name):
    (check,) = get_checks(result, name)
    return check
