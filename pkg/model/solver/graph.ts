// Orders the nodes of a directed graph, and finds its cycles.

/**
 * The strongly connected components of a graph, by Tarjan's algorithm. A component comes after every component that it
 * points to, so flattening the result puts dependencies first.
 */
export function connectedComponents<T>(nodes: Iterable<T>, targetsOf: (node: T) => readonly T[]): T[][] {
  const components: T[][] = [];
  const stack: T[] = [];
  /** Each visited node's index on the stack, or Infinity once its component is complete. */
  const places = new Map<T, number>();

  const visit = (node: T): number => {
    const known = places.get(node);
    if (known !== undefined) return known;
    const place = stack.push(node) - 1;
    places.set(node, place);
    const lowest = targetsOf(node).reduce((least, target) => Math.min(least, visit(target)), place);
    if (lowest < place) return lowest;
    const component = stack.splice(place);
    for (const member of component) places.set(member, Infinity);
    components.push(component);
    return Infinity;
  };
  for (const node of nodes) visit(node);
  return components;
}

/** The cycles of a graph: components with several nodes, and nodes that point to themselves. */
export function findCycles<T>(nodes: Iterable<T>, targetsOf: (node: T) => readonly T[]): T[][] {
  return connectedComponents(nodes, targetsOf).filter(
    (group) => group.length > 1 || group.some((node) => targetsOf(node).includes(node)),
  );
}
