import pickle
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest

from genpd.core.errors import InputError
from genpd.scenes import SKY_DEPTH_M, StreetScene
from tests.footage import distance

SIZE = (256, 160)


def test_frames_depend_only_on_seed_and_time():
    times = [0.0, 1.5, 29.99, 30.01, 41.0, 7200.25]
    forwards, backwards = StreetScene(3), StreetScene(3)
    frames = {t: forwards.render(t, SIZE) for t in times}
    for t in reversed(times):
        backwards.view(t + 500, (64, 48))
        assert np.array_equal(backwards.render(t, SIZE), frames[t])
        assert np.array_equal(backwards.view(t, SIZE).image, frames[t])
    assert distance(StreetScene(4).render(0.0, SIZE), frames[0.0]) > 10


def test_a_fresh_process_draws_the_same_frame_without_torch():
    code = (
        "import sys, zlib; from genpd.scenes import StreetScene;"
        f"print(zlib.crc32(StreetScene(5).render(2.0, {SIZE}).tobytes()), 'torch' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [str(zlib.crc32(StreetScene(5).render(2.0, SIZE).tobytes())), "False"]


def test_a_used_scene_pickles_small():
    scene = StreetScene(1)
    frame = scene.render(4.0, SIZE)
    data = pickle.dumps(scene)
    assert len(data) < 200
    assert np.array_equal(pickle.loads(data).render(4.0, SIZE), frame)


@pytest.mark.parametrize("size", [(1, 1), (2, 300), (300, 2), (33, 17), (128, 128), (160, 256), (1280, 720)])
@pytest.mark.filterwarnings("error")
def test_any_size(size):
    for seed in range(3):
        scene = StreetScene(seed)
        view, flow = scene.view(6.0, size), scene.flow(6.0, 6.1, size)
        shape = size[::-1]
        assert (view.image.shape, view.image.dtype) == ((*shape, 3), np.uint8)
        assert (view.instances.shape, view.instances.dtype) == (shape, np.int32)
        assert (view.depth_m.shape, view.depth_m.dtype) == (shape, np.float32)
        assert (flow.shape, flow.dtype) == ((*shape, 2), np.float32)
        assert np.isfinite(flow).all()


@pytest.mark.parametrize("seed", range(4))
def test_one_aspect_ratio_is_one_view(seed):
    scene = StreetScene(seed)
    halved = cv2.resize(scene.render(9.0, (512, 320)), SIZE, interpolation=cv2.INTER_AREA)
    small = scene.render(9.0, SIZE)
    assert distance(halved, small) < min(4, 0.7 * distance(np.roll(halved, 1, axis=1), small))


def warp_errors(scene, t_s, to_s):
    """Return the error at each pixel that stays in the picture, after warping by the true flow and without."""
    start, end = (scene.render(t, SIZE).astype(np.float32) for t in (t_s, to_s))
    target = scene.flow(t_s, to_s, SIZE) + np.dstack(np.meshgrid(*map(np.arange, SIZE))).astype(np.float32)
    inside = ((target >= 0) & (target <= np.subtract(SIZE, 1))).all(axis=2)
    warped = cv2.remap(end, target, None, cv2.INTER_LINEAR)
    return (np.abs(image - start).mean(axis=2) * inside for image in (warped, end))


@pytest.mark.parametrize("step_s", [1 / 15, -1 / 15, -0.3])
@pytest.mark.parametrize("start_s", [2.0, 5 * 3600.0])
def test_flow_warps_one_frame_onto_another(start_s, step_s):
    errors = [tuple(warp_errors(StreetScene(seed), start_s, start_s + step_s)) for seed in range(8)]
    warped, unwarped = np.mean(errors, axis=(0, 2, 3))
    assert warped < 0.45 * unwarped


def test_flow_follows_moving_road_users():
    warped_sum = unwarped_sum = 0.0
    for seed in range(8):
        scene = StreetScene(seed)
        instances = scene.view(12.0, SIZE).instances
        ids = np.unique(instances).tolist()
        gap = np.linalg.norm(scene.flow(12.0, 11.9, SIZE) - scene.flow(12.0, 11.9, SIZE, without=ids), axis=2)
        distinct = (instances > 0) & (gap > 2)
        warped, unwarped = warp_errors(scene, 12.0, 11.9)
        warped_sum += warped[distinct].sum()
        unwarped_sum += unwarped[distinct].sum()
    assert 0 < warped_sum < 0.3 * unwarped_sum


def test_flow_to_the_same_time_is_zero():
    assert np.abs(StreetScene(2).flow(3.0, 3.0, SIZE)).max() < 1e-3


@pytest.mark.parametrize("seed", range(6))
def test_fine_detail_does_not_shimmer(seed):
    # Moved by a twentieth of a pixel, an aliased edge may jump by its whole contrast;
    # a filtered one changes by a few levels.
    scene = StreetScene(seed)
    jumps = []
    for t in range(1, 20, 2):
        barely_moves = np.linalg.norm(scene.flow(t, t + 0.001, SIZE), axis=2) < 0.05
        jumps.append(cv2.absdiff(scene.render(t, SIZE), scene.render(t + 0.001, SIZE))[barely_moves])
    assert np.mean(np.concatenate(jumps).max(axis=1) > 30) < 2e-4


@pytest.mark.parametrize("seed", range(6))
def test_removing_a_road_user_changes_its_mask_and_only_its_surroundings(seed):
    scene, size = StreetScene(seed), (512, 320)
    view = scene.view(7.0, size)
    assert set(view.classes) == set(np.unique(view.instances)) - {0}
    large = [key for key in view.classes if (view.instances == key).sum() > 100]
    assert large
    for key in large:
        mask = view.instances == key
        bare = scene.view(7.0, size, without={key})
        changed = (bare.image != view.image).any(axis=2)
        assert key not in bare.classes
        assert changed[mask].mean() > 0.95
        assert np.median(bare.depth_m[mask] - view.depth_m[mask]) > 0
        assert np.array_equal(bare.instances[~mask], view.instances[~mask])
        # Above the road there is no shadow: only the outline and the glow of lamps reach past the mask.
        clear_rows = int(np.flatnonzero(mask.any(axis=1))[0] - 0.5 * np.sqrt(mask.sum()) - 4)
        assert not changed[: max(clear_rows, 0)].any()


def test_unknown_ids_remove_nothing():
    scene = StreetScene(0)
    assert np.array_equal(scene.render(1.0, SIZE, without=[0, 12345]), scene.render(1.0, SIZE))


def test_ids_travel_with_the_flow():
    kept = total = 0
    for seed in range(6):
        scene = StreetScene(seed)
        for t in (10.0, 29.98, 39.98, 119.98):
            now, later = scene.view(t, SIZE), scene.view(t + 0.04, SIZE)
            rows, columns = np.nonzero(now.instances)
            target = np.rint(scene.flow(t, t + 0.04, SIZE)[rows, columns] + np.c_[columns, rows]).astype(int)
            x, y = target.clip(0, np.subtract(SIZE, 1)).T
            kept += (later.instances[y, x] == now.instances[rows, columns]).sum()
            total += len(rows)
            assert all(later.classes.get(key, name) == name for key, name in now.classes.items())
    assert kept > 0.93 * total > 0


def test_depth_grows_from_the_road_to_the_sky():
    depth_m = StreetScene(4).view(0.0, SIZE).depth_m
    assert 1 < depth_m[-1, 128] < depth_m[130, 128] < 30
    assert depth_m.max() == pytest.approx(SKY_DEPTH_M)


def test_road_users_keep_entering_from_the_side_and_from_behind_things():
    seeds, seconds, fps = range(4), 20, 10
    ways, names = [], set()
    for seed in seeds:
        scene = StreetScene(seed)
        before = scene.view(0.0, SIZE)
        seen = set(before.classes)
        for frame in range(1, seconds * fps):
            view = scene.view(frame / fps, SIZE)
            for key in set(view.classes) - seen:
                mask = view.instances == key
                if mask.mean() >= 0.001:
                    seen.add(key)
                    names.add(view.classes[key])
                    was_hidden = np.mean(before.depth_m[mask] < 0.8 * view.depth_m[mask]) > 0.3
                    ways.append("side" if mask[:, [0, -1]].any() else "occluder" if was_hidden else "afar")
            before = view
    assert ways.count("side") + ways.count("occluder") >= len(seeds) * seconds / 2
    assert min(ways.count("side"), ways.count("occluder")) >= 8
    assert {"car", "truck", "person"} <= names <= {"car", "truck", "bus", "person"}


def test_seeds_vary_the_light_and_the_bonnet():
    views = [StreetScene(seed).view(0.0, (64, 40)) for seed in range(16)]
    brightness = [view.image.mean() for view in views]
    assert min(brightness) < 50 < 110 < max(brightness)
    assert 2 <= sum(view.depth_m[-1, 32] < 1.3 for view in views) <= 12


@pytest.mark.parametrize(
    ("t_s", "size"),
    [(-1, SIZE), (np.nan, SIZE), (np.inf, SIZE), (0, (0, 10)), (0, (10,)), (0, (10.5, 10)), (0, (10**5, 10))],
)
def test_bad_times_and_sizes_are_refused(t_s, size):
    with pytest.raises(InputError, match="Give"):
        StreetScene(0).render(t_s, size)


def test_a_fractional_seed_is_refused():
    with pytest.raises(InputError, match="whole number"):
        StreetScene(1.5)
