"""Which node should run which channel. Every node computes this from the same rows, so they all agree."""

from collections.abc import Collection, Mapping


def assign_channels(nodes: Mapping[str, Collection[str]], holders: Mapping[str, str]) -> dict[str, str]:
    """Give each channel to a node that has it configured, evenly, and with few moves.

    :param nodes: The configured channels of each live node.
    :param holders: The node that has each channel's lease now.
    """
    candidates: dict[str, list[str]] = {}
    for node in sorted(nodes):
        for channel in nodes[node]:
            candidates.setdefault(channel, []).append(node)
    assigned = {channel: node for channel, node in holders.items() if node in candidates.get(channel, ())}
    load = dict.fromkeys(nodes, 0)
    for node in assigned.values():
        load[node] += 1
    # Those with the least choice go first.
    for channel in sorted(
        candidates.keys() - assigned.keys(), key=lambda name: (len(candidates[name]), name)
    ):
        assigned[channel] = min(candidates[channel], key=load.__getitem__)
        load[assigned[channel]] += 1
    is_settled = False
    while not is_settled:
        is_settled = True
        for channel in sorted(assigned):
            holder, idlest = assigned[channel], min(candidates[channel], key=load.__getitem__)
            if load[holder] > load[idlest] + 1:
                assigned[channel] = idlest
                load[holder] -= 1
                load[idlest] += 1
                is_settled = False
    return assigned
