// The comparison as an SVG: for each kind of work, mm's bar as a share of goose's.
const [LEFT, WIDTH, ROW] = [250, 380, 52];

function bar(y, share, colour, label) {
  const width = Math.max(2, WIDTH * share).toFixed(1);
  return `<rect x="${LEFT}" y="${y}" width="${width}" height="16" fill="${colour}"/><text x="${LEFT + Number(width) + 6}" y="${y + 13}">${label}</text>`;
}

export function chart(rows) {
  const drawn = rows.map(({ name, shown, ratio }, at) => {
    const y = 44 + at * ROW;
    const title = `<text x="${LEFT - 12}" y="${y + 22}" text-anchor="end">${name}</text>`;
    const bars =
      bar(y, Math.min(1, 1 / ratio), "#0969da", `mm ${shown[0]}`) +
      bar(y + 19, Math.min(1, ratio), "#afb8c1", `goose ${shown[1]}`);
    return title + bars;
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 ${44 + rows.length * ROW}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
<text x="${LEFT}" y="26" font-weight="bold">Shorter is better. Each pair has its own scale.</text>
${drawn.join("\n")}
</svg>
`;
}
