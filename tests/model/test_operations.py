"""On a GPU each operation is a launch, so their number must not follow the size of the data."""

from torch.utils._python_dispatch import TorchDispatchMode

from fateflow.model import blocks, curvature
from fateflow.model.train import Trainer


class Counter(TorchDispatchMode):
    operations = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.operations += not func.is_view
        return func(*args, **kwargs or {})


def operations_in_a_step(training):
    trainer = Trainer(training, 0)
    trainer.learn_layout()
    with Counter() as counter:
        trainer.move(trainer.look())
    return counter.operations


def test_with_a_gpus_blocks_400_times_the_counts_take_under_twice_the_operations(training_of, monkeypatch):
    for sizes in (blocks.BLOCK_CELLS, curvature.VALUES_AT_ONCE):
        monkeypatch.setitem(sizes, "cpu", sizes["cuda"])
    small, large = (operations_in_a_step(training_of(*size)) for size in ((200, 50), (4000, 1000)))
    assert large < 2 * small < 10_000
