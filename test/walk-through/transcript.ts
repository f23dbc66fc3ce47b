// Reads the commands of a page with the output that it shows, and compares that output with a real one.
import { marked } from 'marked';

export interface Step {
  readonly command: string;
  /** Empty if the page shows no output. */
  readonly shown: string;
  readonly needsCrossplane: boolean;
}

const NEEDS_CROSSPLANE = '<!-- needs Crossplane and Flux -->';
const AGE = /\b\d+[sm](?:\d+s)?\b/g;
const HASH = /\b[0-9a-f]{12,64}\b/g;

/** The commands of the `console` blocks. A command starts with `$ `, and a backslash continues it on the next line. */
export function readSteps(page: string): Step[] {
  const blocks = marked.lexer(page).filter(({ type }) => type !== 'space');
  return blocks.flatMap((block, at) => {
    if (block.type !== 'code' || block.lang !== 'console') return [];
    const needsCrossplane = blocks[at - 1]?.raw.trim() === NEEDS_CROSSPLANE;
    const entries = block.text.replaceAll('\\\n', '').split(/^\$ /m).slice(1);
    return entries.map((entry) => {
      const [command, ...output] = entry.split('\n');
      return { command, shown: output.join('\n').trim(), needsCrossplane };
    });
  });
}

/** Whether `real` is what the page shows. `...` stands for any text. Ages, hashes and the layout may differ. */
export function isShownOutput(shown: string, real: string): boolean {
  const normalize = (text: string) => text.replace(HASH, 'HASH').replace(AGE, 'AGE').replace(/\s+/g, ' ').trim();
  const parts = shown.split('...').map((part) => normalize(part).replace(/[^\w ]/g, '\\$&'));
  return new RegExp(`^${parts.join('.*')}$`).test(normalize(real));
}

/** `xfam status` has the column MANAGER only where Crossplane manages some package. */
export function withoutManagerColumn(shown: string): string {
  return shown.replace(/ {2}(?:MANAGER|xfam)(?= {2})/g, '');
}
