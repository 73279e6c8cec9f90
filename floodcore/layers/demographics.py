"""Selection of disjoint age and sex groups whose sum is the total population."""

import itertools

from floodcore.layers.providers.population import DemographicGroup

DEFAULT_AGE_BAND_YEARS = 5  # of a group that states only its minimum age
MIN_OPEN_ENDED_AGE = 60  # groups that reach this age end with an open-ended group


def _has_overlap(groups: list[DemographicGroup]) -> bool:
    for first, second in itertools.combinations(sorted(groups, key=lambda group: group.min_age or 0), 2):
        if first.sex and second.sex and first.sex != second.sex:
            continue
        if first.min_age is None or second.min_age is None or second.min_age <= (first.max_age or first.min_age):
            return True
    return False


def _has_every_age(groups: list[DemographicGroup]) -> bool:
    if any(group.min_age is None for group in groups):
        return True
    next_uncovered_age = 0
    for group in sorted(groups, key=lambda group: group.min_age or 0):
        min_age = group.min_age or 0
        if min_age > next_uncovered_age:
            return False
        next_uncovered_age = group.max_age + 1 if group.max_age else min_age + DEFAULT_AGE_BAND_YEARS
    return next_uncovered_age > MIN_OPEN_ENDED_AGE


def _select_by_sex(groups: list[DemographicGroup], sex: str | None) -> list[DemographicGroup]:
    """Return the total group for `sex` if there is one, and otherwise its age groups."""
    matching_groups = [group for group in groups if group.sex == sex]
    return [group for group in matching_groups if group.min_age is None] or matching_groups


def select_disjoint_groups(groups: list[DemographicGroup]) -> tuple[list[DemographicGroup], bool] | None:
    """Return the groups to sum and whether they cover the whole population, or None if the groups overlap."""
    women = _select_by_sex(groups, "f")
    men = _select_by_sex(groups, "m")
    combined_groups = _select_by_sex(groups, None)
    if _has_every_age(women) and _has_every_age(men):
        selected_groups, is_complete = women + men, True
    elif _has_every_age(combined_groups):
        selected_groups, is_complete = combined_groups, True
    else:
        combined_ages = {group.min_age for group in combined_groups}
        selected_groups, is_complete = (
            combined_groups + [group for group in women + men if group.min_age not in combined_ages],
            False,
        )
    return None if _has_overlap(selected_groups) else (selected_groups, is_complete)
