"""RFC C.1: frames are chosen by their headers, and only those chosen are ever loaded."""

import functools

from ports import Frame, Ports
from profiles import ConfidenceThresholds, Filters, LidarProfiles
from wiregraph import Graph, open_payload

loaded = []


def scan(bearing: int) -> bytes:
    loaded.append(bearing)
    return bytes(100_000)


with Graph() as graph:
    lidar_meta = graph.read(Ports.Read.Bulk.LidarLeft.FrameMeta.V1).meta()

    interesting = lidar_meta.pipe(
        Filters.FrameWithinFoV(LidarProfiles.ForwardArcOnly),
        Filters.FrameConfidenceAtLeast(ConfidenceThresholds.High),
    )

    opened = interesting.pipe(open_payload())

    with opened.subscribe() as frames:
        lidar = graph.write(Ports.Read.Bulk.LidarLeft.FrameMeta.V1)
        for bearing, confidence in (-90, 0.9), (-10, 0.5), (20, 0.9), (90, 0.9):
            lidar.offer(Frame(bearing, confidence), 100_000, functools.partial(scan, bearing))
        frame = next(frames)
        print(f"opened {len(frame.payload)} bytes at {frame.value.bearing}; loaded {loaded}")
