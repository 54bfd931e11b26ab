"""Combine the config that was signed for a version with the current one. The result is the version's terms.

The current config can add tests and new codes, but cannot remove anything that was signed.
"""

from collections.abc import Collection, Sequence

from fairgate.config import Config
from fairgate.config.classes import OutcomeClass, class_by_code, correct_class, error_classes
from fairgate.config.codes import code_key
from fairgate.config.data import Data, Filter
from fairgate.config.groups import Attribute


def signed_terms(signed: Config, current: Config) -> Config:
    """Return the signed config, extended with the current sources, outcome codes and `selection`."""
    return signed.model_copy(
        update={
            "classes": _with_new_codes(signed, current),
            "data": signed.data.model_copy(update=_extended_data_settings(signed, current)),
            "sources": current.sources,
        }
    )


def terms_in_service(signed: Config, current: Config) -> Config:
    """Return the current config with the signed classes and groups. It may add groups and narrow `serves`."""
    return current.model_copy(
        update={
            "classes": _with_new_codes(signed, current),
            "groups": signed.groups | _new_groups(signed, current),
            "serves": _intersect_filters(signed.serves, current.serves),
        }
    )


def added_terms(signed: Config, current: Config) -> Config | None:
    """Return the signed terms with any new groups and narrower `serves`, or None if there are neither."""
    terms, in_service = signed_terms(signed, current), terms_in_service(signed, current)
    if in_service.groups == terms.groups and in_service.serves == terms.serves:
        return None
    return terms.model_copy(update={"groups": in_service.groups, "serves": in_service.serves})


def edits_not_in_force(signed: Config, current: Config, *, submitted: bool) -> tuple[str, ...]:
    """Return the settings that were edited since a version was signed, and do not apply to it."""
    if submitted:
        current = narrowed_to(current, error_classes(signed.classes))
    in_service, trained = terms_in_service(signed, current), signed if submitted else current
    settings_of: dict[str, tuple[object, object]] = {
        "features": (signed.features, trained.features),
        "gate": (signed.gate, current.gate),
        "training": (signed.training, trained.training),
        "scoring.months": (signed.scoring.months, current.scoring.months),
        "serves": (in_service.serves, current.serves),
    }
    for name in dict.fromkeys([*signed.classes, *current.classes]):
        before, now = signed.classes.get(name), current.classes.get(name)
        if before and now:
            own = (key for key in OutcomeClass.model_fields if key != "values")
            settings_of |= {f"classes.{name}.{key}": (getattr(before, key), getattr(now, key)) for key in own}
        else:
            settings_of[f"classes.{name}"] = before, now
    for name, attribute in signed.groups.items():
        settings_of[f"groups.{name}"] = True, attribute in current.groups.values()
    return tuple(name for name, (before, now) in settings_of.items() if before != now)


def not_in_force_note(settings: Sequence[str], version: int) -> str:
    note = f"Edited, but not in force for version {version}: {', '.join(settings)}. That takes a new version."
    if any(name.endswith((".capacity", ".cases_per_month")) for name in settings):
        note += " To send fewer flags now, set `worklist.limit`."
    return note


def narrowed_to(config: Config, sought: Collection[str]) -> Config:
    """Return the config for a model that looks only for these error classes.

    The other errors count as no error, as they do in `fairgate audit`.
    """
    correct, owners = correct_class(config.classes), class_by_code(config.classes)
    others = [name for name in error_classes(config.classes) if name not in sought]
    if not others:
        return config
    values = [code for name in (correct, *others) for code in config.classes[name].values]
    values += [name for name in others if code_key(name) not in owners]  # Findings may give a class by name.
    classes = {name: each for name, each in config.classes.items() if name not in others}
    gate = {
        "tests": {name: each for name, each in config.gate.tests.items() if name in sought},
        "waivers": tuple(each for each in config.gate.waivers if each.class_ in sought),
    }
    return config.model_copy(
        update={
            "classes": classes | {correct: OutcomeClass(values=tuple(values))},
            "gate": config.gate.model_copy(update=gate),
            "screen": tuple(rule for rule in config.screen if rule.flag in sought),
        }
    )


def _extended_data_settings(signed: Config, current: Config) -> dict[str, object]:
    """Return the settings under `data` that the current config may extend."""
    data: Data = signed.data
    outcomes = class_by_code(signed.classes)
    pending = [code for code in current.data.pending if code_key(code) not in outcomes]
    return {
        "selection": data.selection or current.data.selection,
        "pending": tuple(dict.fromkeys([*data.pending, *pending])),
    } | _later_tolerances(data, current.data)


def _later_tolerances(signed: Data, current: Data) -> dict[str, object]:
    """Return the current tolerances for years that had none at signing. Signed years do not change."""
    last, now_last = signed.tolerance_until, current.tolerance_until
    if last is None or not current.tolerance or (now_last is not None and now_last <= last):
        return {}
    later = {year: amount for year, amount in current.tolerance.items() if year > last}
    return {"tolerance": signed.tolerance | later, "tolerance_until": now_last}


def _with_new_codes(signed: Config, current: Config) -> dict[str, OutcomeClass]:
    """Add each new outcome code to the signed class that it is listed with. Signed codes never move."""
    owners, classes = class_by_code(signed.classes), dict(signed.classes)
    for name, outcome in current.classes.items():
        new_codes = [code for code in outcome.values if code_key(code) not in owners]
        homes = {owners[code_key(code)] for code in outcome.values if code_key(code) in owners}
        if not homes and name in classes:
            homes = {name}
        if len(homes) == 1:
            home = homes.pop()
            classes[home] = classes[home].model_copy(update={"values": (*classes[home].values, *new_codes)})
    return classes


def _new_groups(signed: Config, current: Config) -> dict[str, Attribute]:
    """Return the new attributes. A renamed one is not new, and a redefined one is tested both ways."""
    return {
        f"{name} as now defined" if name in signed.groups else name: attribute
        for name, attribute in current.groups.items()
        if attribute not in signed.groups.values()
    }


def _intersect_filters(signed: Filter, current: Filter) -> Filter:
    serves = signed | current
    for column, codes in signed.items():
        allowed = set(map(code_key, serves[column]))
        serves[column] = tuple(code for code in codes if code_key(code) in allowed)
    return serves
