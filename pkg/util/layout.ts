// Lays text out for a terminal.

/** Aligns rows in columns that are two spaces apart. */
export function table(rows: readonly (readonly string[])[]): string {
  const widths: number[] = [];
  for (const row of rows) row.forEach((cell, index) => (widths[index] = Math.max(widths[index] ?? 0, cell.length)));
  const line = (row: readonly string[]) => row.map((cell, index) => cell.padEnd(widths[index] ?? 0)).join('  ');
  return rows.map((row) => line(row).trimEnd()).join('\n');
}

/** Breaks `text` at spaces to fit `width`. The first line starts with `first`, the others with `rest`. */
export function wrap(text: string, width: number, first = '', rest = ' '.repeat(first.length)): string {
  const lines: string[] = [];
  for (const paragraph of text.split('\n')) {
    const [head = '', ...words] = paragraph.split(' ');
    let line = (lines.length === 0 ? first : rest) + head;
    for (const word of words) {
      if (line.length + 1 + word.length <= width || line.trim() === '') {
        line += ` ${word}`;
      } else {
        lines.push(line);
        line = rest + word;
      }
    }
    lines.push(line);
  }
  return lines.join('\n');
}

/** A heading with a wrapped bullet for each item. Empty when there are no items. */
export function bullets(heading: string, items: readonly string[], width: number): string {
  return items.length > 0 ? [heading, ...items.map((item) => wrap(item, width, '  - '))].join('\n') : '';
}

export function paragraphs(parts: readonly string[]): string {
  return parts.filter((part) => part !== '').join('\n\n');
}

/** Writes each text after its label, wrapped and aligned. A label with empty text is left out. */
export function labelledLines(texts: Readonly<Record<string, string>>, width: number): string {
  return Object.entries(texts)
    .flatMap(([label, text]) => (text ? wrap(text, width, label.padEnd(10)) : []))
    .join('\n');
}
