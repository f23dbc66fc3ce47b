// Draws the install and upgrade times of docs/performance.md, so that its table is the one source of the figures.
import { marked, type Tokens } from 'marked';

interface Bar {
  readonly label: string;
  readonly ratio: number;
}

const [WIDTH, LABELS, ROW, TOP] = [640, 150, 24, 34];

/** Reads the table whose first column is `Figure`: it has a column for each workload, and cells such as `12.3 s, 1.28×`. */
function barsIn(page: string): Bar[] {
  const table = marked
    .lexer(page)
    .find(
      (token): token is Tokens.Table => token.type === 'table' && (token as Tokens.Table).header[0]?.text === 'Figure',
    );
  return (table?.rows ?? []).flatMap(([figure, ...cells]) =>
    cells.flatMap(({ text }, index) => {
      const [ratio, column = ''] = [/([\d.]+)×/.exec(text)?.[1], table?.header[index + 1]?.text];
      const label = `${figure?.text ?? ''}: ${column}`;
      return ratio ? [{ label, ratio: Number(ratio) }] : [];
    }),
  );
}

export function plotOf(page: string): string {
  const bars = barsIn(page);
  const scale = (WIDTH - LABELS - 60) / Math.max(1, ...bars.map(({ ratio }) => ratio));
  const [floor, height] = [Math.round(LABELS + scale), TOP + ROW * bars.length + 10];
  const rows = bars.map(({ label, ratio }, index) => {
    const [y, length] = [TOP + ROW * index, Math.round(scale * ratio)];
    return [
      `<text x="${LABELS - 8}" y="${y + 13}" text-anchor="end">${label}</text>`,
      `<rect x="${LABELS}" y="${y}" width="${length}" height="17" fill="#2b6cb0"/>`,
      `<text x="${Math.max(LABELS + length, floor) + 6}" y="${y + 13}">${ratio}×</text>`,
    ].join('');
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13">`,
    `<rect width="${WIDTH}" height="${height}" fill="white"/>`,
    ...rows,
    `<path d="M${floor} ${TOP - 8}V${height - 6}" stroke="#c53030" stroke-dasharray="4 3"/>`,
    `<text x="${floor}" y="${TOP - 14}" text-anchor="middle" fill="#c53030">the floor</text>`,
    '</svg>\n',
  ].join('\n');
}
