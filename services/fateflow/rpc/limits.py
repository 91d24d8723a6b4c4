"""How much a standing server takes on."""

from pydantic import Field

from fateflow.settings.base import Settings

GB = 10**9


class Limits(Settings):
    queue: int = Field(16, ge=0, le=128, description="Jobs that may wait. A further one is told 'busy'.")
    max_upload_gb: float = Field(20, gt=0, le=1e6, description="Largest file that the server accepts.")
    max_store_gb: float = Field(
        100, gt=0, le=1e6, description="Size of the store above which the files unused for longest are removed."
    )

    @property
    def store_bytes(self) -> int:
        return round(self.max_store_gb * GB)

    @property
    def upload_bytes(self) -> int:
        return min(round(self.max_upload_gb * GB), self.store_bytes)
