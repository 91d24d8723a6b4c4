import pytest

from fateflow.settings.fit import FitSettings
from fateflow.settings.spatial import SpatialSettings


@pytest.mark.parametrize(
    ("kind", "name", "given", "expected"),
    [
        (SpatialSettings, "exclude_genes", "Prox1", ("Prox1",)),
        (FitSettings, "root", 3, ("3",)),
        (FitSettings, "root", ["a", "b"], ("a", "b")),
        (FitSettings, "cluster_key", "a", "a"),
    ],
)
def test_an_option_that_takes_many_values_takes_one(kind, name, given, expected):
    assert getattr(kind.checked({name: given}), name) == expected
