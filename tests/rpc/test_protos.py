import subprocess
from pathlib import Path

import pytest

from fateflow.rpc.command import SERVICES
from fateflow.rpc.service import service_named

ROOT = Path(__file__).parents[2]


def test_the_generated_code_is_current(tmp_path):
    subprocess.run([ROOT / "scripts" / "write-protos.sh", tmp_path], check=True)
    fresh, kept = (
        {p.name: p.read_text() for p in (root / "fateflow" / "v1").glob("*.py*")}
        for root in (tmp_path, ROOT / "services")
    )
    assert fresh == kept


@pytest.mark.parametrize("name", SERVICES)
def test_a_proto_has_exactly_the_commands_settings(name):
    for call in service_named(name).calls.values():
        fields = call.run.input_type.fields_by_name["settings"].message_type.fields_by_name
        assert set(fields) == set(call.settings.model_fields)


def test_settings_survive_the_wire_even_where_they_are_zero():
    service = service_named("fit")
    settings = service.settings.checked(
        {"min_shared_counts": 0, "root": ["a", "b"], "prior": "time_scale=5", "no_branches": True}
    )
    assert (
        service.settings_of(service.request_type.FromString(service.request({}, settings).SerializeToString()))
        == settings
    )
