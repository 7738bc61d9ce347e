"""The past of three pools: liquid-cooled H100, air-cooled L40S that run hot by design, and A100 with MIG."""

from random import Random

from tests.analysis.backfill import BLOCK, Past, _lines

START, MINUTE = 1_767_225_600, 60
FAN = 'label_replace(ipmi_fan_speed_rpm, "node", "$1", "instance", "(.*)-bmc:.*")'
VALUES = f"""\
monitoring: {{namespace: monitoring}}
config:
  pools:
    - {{name: liquid, selector: pool=liquid}}
    - {{name: air, selector: pool=air}}
    - {{name: mig, selector: pool=mig}}
  faults:
    gpu-hot:
      overrides:
        - {{pool: liquid, parameters: {{limit: 75}}}}
        - {{pool: air, parameters: {{limit: 92}}}}
        - {{pool: mig, parameters: {{limit: 80}}}}
    fan-stopped:
      scope: node
      ladder: [quarantine]
      parameters: {{floor: 500}}
      check: {FAN} < $floor
"""
# For each rack of four nodes: its pool, its model, and its GPUs' lowest temperature. They read up to 4 C more.
RACKS = [("liquid", "H100 80GB HBM3", 58)] * 2 + [("air", "L40S", 84), ("mig", "A100-SXM4-40GB", 66)]


class Pools(Past):
    def _block(self, times):
        random = Random(times.start)

        def series(name, labels, lowest, noise=0, key=None):
            values = {at: lowest + random.randint(0, noise) for at in times}
            return _lines(f"{name}{{{labels}}}", values, self.changes.get(key, ()))

        for node in range(self.nodes):
            pool, model, coolest = RACKS[node // 4]
            for gpu in range(self.gpus):
                own = f'job="nvidia-dcgm-exporter",Hostname="n{node}",gpu="{gpu}",UUID="GPU-{node}-{gpu}"'
                for instance in (',GPU_I_ID="1"', ',GPU_I_ID="2"') if pool == "mig" else [""]:
                    labels = f'{own},modelName="NVIDIA {model}"{instance}'
                    yield series("DCGM_FI_DEV_GPU_TEMP", labels, coolest, 4, (node, gpu, "GPU_TEMP"))
                    yield series("DCGM_FI_DEV_FB_USED", labels, 30_000)
            state = f'job="kube-state-metrics",node="n{node}"'
            placed = f'label_pool="{pool}",label_topology_kubernetes_io_rack="r{node // 4}"'
            yield series("kube_node_labels", f"{state},{placed}", 1)
            yield series("kube_node_status_condition", f'{state},condition="Ready",status="true"', 1)
            bmc = f'instance="n{node}-bmc:623"'
            for fan, lowest in enumerate((6000, 9000)):
                labels = f'job="ipmi-exporter",{bmc},name="FAN{fan}"'
                yield series("ipmi_fan_speed_rpm", labels, lowest, 100, (node, fan, "fan"))
            yield series("ipmi_voltage_volts", f'job="ipmi",{bmc}', 12)
        yield "# EOF\n"


def three_pools(hours):
    """All that happens is in the last six hours, whose minutes these are."""
    past = Pools(START, START + hours * 3600, nodes=4 * len(RACKS), gpus=2)

    def minutes(first, last):
        return past.end - BLOCK + first * MINUTE, past.end - BLOCK + last * MINUTE

    past.set(1, 0, "GPU_TEMP", 79, *minutes(80, 120))
    past.set(2, 1, "fan", 0, *minutes(130, 160))
    for node in range(12, 16):
        past.set(node, 0, "GPU_TEMP", 82, *minutes(200, 230))
        past.set(node, 0, "GPU_TEMP", 82, *minutes(260, 265))  # not for gpu-hot's 10 minutes
    past.set(13, 0, "GPU_TEMP", 99, *minutes(215, 230))
    # Hot for 14 minutes, and the rack with it for 3 of them.
    past.set(12, 1, "GPU_TEMP", 82, *minutes(293, 307))
    for node in (13, 14):
        past.set(node, 1, "GPU_TEMP", 82, *minutes(301, 304))
    return past
