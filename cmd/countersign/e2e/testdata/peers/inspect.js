// What accessibility_test.go asks of a page, once axe-core is in it. It gives a line for each fault.
(async () => {
  await document.fonts.ready;
  for (const animation of document.getAnimations()) animation.cancel();
  const { violations } = await axe.run({ preload: false, resultTypes: ["violations"] });
  const faults = violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .map(({ id, nodes }) => `${id} at ${nodes.map((node) => node.target).join(", ")}: ${nodes[0].failureSummary}`);
  const { scrollWidth, clientWidth } = document.documentElement;
  if (scrollWidth > clientWidth) faults.push(`it is ${scrollWidth - clientWidth}px too wide`);
  return faults.join("\n");
})();
