// Colours the labels and states in a command's output. The caller decides whether the stream takes colour.
import { styleText } from 'node:util';
import { REASONS } from '../../apis/reasons.ts';

type Colour = 'red' | 'yellow' | 'green';

const COLOURS: ReadonlyMap<string, Colour> = new Map([
  ...['Refused', 'Destroys', 'Breaks', 'problem', 'error'].map((label) => [label, 'red'] as const),
  ['Healthy', 'green'],
  ...['Held', 'Warning', 'Warnings', 'warning'].map((label) => [label, 'yellow'] as const),
  ...Object.entries(REASONS).map(
    ([reason, { stage }]) => [reason, stage === 'ready' ? 'green' : stage === 'stalled' ? 'red' : 'yellow'] as const,
  ),
]);

/** A word that starts a line or a table's cell, and ends at a colon, the next cell or the end of the line. */
const LABEL = /(?<=^| {2})\w+(?=:| {2}|$)/gm;

export function withColour(text: string): string {
  return text.replace(LABEL, (word) => {
    const colour = COLOURS.get(word);
    return colour ? styleText(colour, word, { validateStream: false }) : word;
  });
}
