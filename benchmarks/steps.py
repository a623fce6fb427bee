"""One training step at the paper's sizes, in each version that `training.py` compares."""

from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import plain
from glmt_lobes.core.allocator import keep_freed_memory
from glmt_lobes.core.yaml_trees import SHIPPED
from glmt_lobes.data.batches import Batch
from glmt_lobes.lobes.devices import choose_precision
from glmt_lobes.lobes.precision import has_bf16
from glmt_lobes.lobes.ps_front_end import PSFrontEnd
from glmt_lobes.recipe.settings import Settings

Step = Callable[[], object]
FRAMES, BANDS, CLASSES = 628, 128, 10


def _batch(clips: int, device: str) -> Batch:
    """A quarter strong, a quarter weak and half unlabelled."""
    row = torch.arange(clips)
    strong, labelled = row < clips // 4, row < clips // 2
    tags, frames = ((torch.rand(clips, *shape, CLASSES) < 0.2).float() for shape in ([], [FRAMES]))
    return Batch(torch.randn(clips, FRAMES, BANDS), None, strong, tags, labelled, frames, strong).to(device)


def our_step(task: str, clips: int, device: str) -> Step:
    """As the `glmt train` command runs it."""
    keep_freed_memory()
    batch = _batch(clips, device)
    if task == "front_end":
        front_end = PSFrontEnd().to(device)
        return lambda: front_end(batch.features).sum().backward()
    hparams = Settings(SHIPPED[task]).build(CLASSES)
    options = {"device": device, "precision": choose_precision("auto", device)}
    stage = hparams["brain"](hparams["modules"], hparams["opt_class"], hparams, options)
    stage.on_fit_start()
    return lambda: stage.fit_batch(batch)


def plain_step(task: str, clips: int, device: str, tuned: bool = False, compiled: bool = False) -> Step:
    """`tuned` adds the best stock settings: channels-last, bf16, fused Adam and our allocator setting."""
    if tuned:
        keep_freed_memory()
    batch, kind = _batch(clips, device), torch.device(device)
    autocast = torch.autocast(kind.type, torch.bfloat16, enabled=tuned and has_bf16(kind))

    def prepared(network: nn.Module) -> Callable[[Tensor], list[Tensor]]:
        network.to(device, memory_format=torch.channels_last if tuned else torch.preserve_format)
        if compiled:
            network.front_end.compile()  # torch.compile does not take RNNs.

        def run(features: Tensor) -> list[Tensor]:
            with autocast:
                return [scores if scores is None else scores.float() for scores in network(features)]

        return run

    if task == "front_end":
        front_end = plain.PSFrontEnd().to(device)
        return lambda: front_end(batch.features)[0].sum().backward()
    if task == "gl":
        trained = nn.ModuleList([plain.professional_teacher(), plain.promising_student()])
        pt, ps = map(prepared, trained)
        return _stepping(trained, tuned, lambda: _guided_learning_loss(pt, ps, batch))
    student = plain.mean_teacher_student() if task == "mt" else plain.baseline()
    teacher = deepcopy(student).requires_grad_(False)
    runs = prepared(student), prepared(teacher)
    update = _stepping(student, tuned, lambda: _mean_teacher_loss(*runs, batch))

    def step() -> None:
        update()
        for average, parameter in zip(teacher.parameters(), student.parameters(), strict=True):
            average.data.mul_(0.999).add_(parameter.data, alpha=0.001)

    return step


def _stepping(trained: nn.Module, fused: bool, loss: Callable[[], Tensor]) -> Step:
    optimizer = torch.optim.Adam(trained.parameters(), lr=1e-3, fused=fused)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def _guided_learning_loss(pt: Callable, ps: Callable, batch: Batch) -> Tensor:
    labelled = len(batch.features) // 2
    teacher, student = pt(batch.features + 0.15 * torch.randn_like(batch.features))[1], ps(batch.features)[1]
    targets = torch.cat([batch.tags[:labelled], (teacher[labelled:] > 0.5).float()])
    teacher_loss = functional.binary_cross_entropy(teacher[:labelled], batch.tags[:labelled])
    return teacher_loss / 2 + functional.binary_cross_entropy(student, targets)


def _mean_teacher_loss(student: Callable, teacher: Callable, batch: Batch) -> Tensor:
    strong, labelled = len(batch.features) // 4, len(batch.features) // 2
    frames, *clip_heads = student(batch.features)
    with torch.no_grad():
        teacher_frames, _, teacher_clip = teacher(batch.features + 0.03 * torch.randn_like(batch.features))
    targets = batch.frames[:strong, :: FRAMES // frames.shape[1]]
    loss = functional.binary_cross_entropy(frames[:strong].clamp(0, 1), targets)
    for scores in clip_heads:
        if scores is not None:
            loss = loss + functional.binary_cross_entropy(
                scores[:labelled].clamp(0, 1), batch.tags[:labelled]
            )
    return loss + 2 * (
        functional.mse_loss(frames, teacher_frames) + functional.mse_loss(clip_heads[1], teacher_clip)
    )
