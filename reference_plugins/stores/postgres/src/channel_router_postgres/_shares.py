"""Who should hold what. Every node works this out from the same rows, so they agree without talking."""

from collections.abc import Collection, Mapping


def share_out(nodes: Mapping[str, Collection[str]], holders: Mapping[str, str]) -> dict[str, str]:
    """Give each channel to a node that has it configured, evenly, and with few moves.

    :param nodes: The configured channels of each live node.
    :param holders: The node that holds each channel now.
    """
    candidates: dict[str, list[str]] = {}
    for node in sorted(nodes):
        for channel in nodes[node]:
            candidates.setdefault(channel, []).append(node)
    shares = {channel: node for channel, node in holders.items() if node in candidates.get(channel, ())}
    load = dict.fromkeys(nodes, 0)
    for node in shares.values():
        load[node] += 1
    # Those with the least choice go first.
    for channel in sorted(candidates.keys() - shares.keys(), key=lambda name: (len(candidates[name]), name)):
        shares[channel] = min(candidates[channel], key=load.__getitem__)
        load[shares[channel]] += 1
    is_settled = False
    while not is_settled:
        is_settled = True
        for channel in sorted(shares):
            holder, idlest = shares[channel], min(candidates[channel], key=load.__getitem__)
            if load[holder] > load[idlest] + 1:
                shares[channel] = idlest
                load[holder] -= 1
                load[idlest] += 1
                is_settled = False
    return shares
