// Holds the manual to the product: its links lead somewhere, its commands exist, and its examples parse.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import type { Command } from 'commander';
import { marked, type Token, type Tokens } from 'marked';
import { commandTree } from '../cmd/commands.ts';
import { FamilyFile } from '../pkg/authoring/source/family-file.ts';
import { parseDocuments, valueAt } from '../pkg/format/manifests/document.ts';
import { DECLARED_KINDS } from '../pkg/format/manifests/kinds.ts';
import { selectManifests } from '../pkg/format/manifests/objects.ts';
import { parseStrictly } from '../pkg/format/manifests/strict.ts';
import Slugger from 'github-slugger';

const filesIn = (folder: string, ending: string) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));

const PAGES = ['README.md', ...filesIn('docs', '.md'), ...filesIn('examples', '.md')];

function tokensOf<T extends Token>(page: string, type: T['type']): T[] {
  const found: T[] = [];
  void marked.walkTokens(marked.lexer(readFileSync(page, 'utf8')), (token) => {
    if (token.type === type) found.push(token as T);
  });
  return found;
}

function anchorsOf(page: string): string[] {
  const slugger = new Slugger();
  return tokensOf<Tokens.Heading>(page, 'heading').map(({ text }) => slugger.slug(text));
}

function linksOf(page: string) {
  return [...tokensOf<Tokens.Link>(page, 'link'), ...tokensOf<Tokens.Image>(page, 'image')]
    .filter(({ href }) => !/^https?:/.test(href))
    .map(({ href }) => {
      const [path, anchor] = href.split('#');
      return { href, file: path ? join(dirname(page), path) : page, anchor };
    });
}

/** The page's code spans, and the commands of its shell blocks and of the examples in `--help`. */
function snippetsOf(page: string): string[] {
  const lines = tokensOf<Tokens.Code>(page, 'code').flatMap(({ lang, text }) => {
    const all = text.replaceAll('\\\n', ' ').split('\n');
    if (lang === 'sh') return all;
    return all.flatMap((line) => /^(?:\$ (.*)| {2}(xfam .*))$/.exec(line)?.slice(1).filter(Boolean) ?? []);
  });
  return [...lines, ...tokensOf<Tokens.Codespan>(page, 'codespan').map(({ text }) => text)]
    .flatMap((line) =>
      line
        .replace(/'[^']*'|"[^"]*"/g, 'TEXT')
        .replace(/(^|\s)#.*/, '')
        .split(/\||&&|;|\$\(/),
    )
    .map((snippet) => snippet.trim().replace(/^([A-Z_]+=\S* +)+/, ''));
}

/** The words of an `xfam` command line that are no command or flag of the real program. */
function unknownWords(root: Command, line: string): string[] {
  const words = line.split(/\s+/).slice(1);
  let command = root;
  while (command.commands.length > 0 && /^[a-z]/.test(words[0] ?? '')) {
    const name = words.shift();
    const child = command.commands.find((one) => one.name() === name);
    if (!child) return [name ?? ''];
    command = child;
  }
  const flags = ['--help', ...command.options.flatMap(({ long, short }) => [long, short])];
  return words.flatMap((word) => /^--?[a-z][\w-]*/.exec(word) ?? []).filter((flag) => !flags.includes(flag));
}

function manifestProblems(file: string, text: string): string[] {
  const read = parseDocuments(file, text);
  const families = read.documents.filter(({ value }) => valueAt(value, ['kind']) === 'Family');
  const objects = read.documents.filter((one) => !families.includes(one) && valueAt(one.value, ['apiVersion']));
  return [
    ...selectManifests({ ...read, documents: objects }, DECLARED_KINDS).problems,
    ...families.flatMap((document) => parseStrictly(document, FamilyFile).problems),
  ].map(({ message }) => message);
}

describe('the manual', () => {
  let root: Command;
  before(async () => (root = await commandTree(() => true)));
  const scripts = Object.keys(JSON.parse(readFileSync('package.json', 'utf8')).scripts);

  for (const page of PAGES) {
    it(`${page} names only links, commands and files that exist, and its manifests parse`, () => {
      const links = linksOf(page)
        .filter(({ file, anchor }) => !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor)))
        .map(({ href }) => `no such link: ${href}`);
      const snippets = snippetsOf(page).flatMap((snippet) => {
        const commands = snippet.startsWith('xfam ') ? unknownWords(root, snippet) : [];
        const script = /^npm run (?:-s )?([\w:]+)/.exec(snippet)?.[1];
        const paths = snippet.match(/(?<![\w./-])(?:apis|cmd|pkg|test|tools|charts|examples)\/[\w./-]*\w/g) ?? [];
        return [
          ...commands,
          ...(script && !scripts.includes(script) ? [script] : []),
          ...paths.filter((path) => !existsSync(path)),
        ].map((word) => `no such thing as ${word} in: ${snippet}`);
      });
      const manifests = tokensOf<Tokens.Code>(page, 'code')
        .filter(({ lang }) => lang === 'yaml')
        .flatMap(({ text }) => manifestProblems(page, text));
      expect([...links, ...snippets, ...manifests].join('\n')).to.equal('');
    });
  }

  it('lists every page in the README', () => {
    expect(linksOf('README.md').map(({ file }) => file)).to.include.members(filesIn('docs', '.md'));
  });

  it('would notice a command or a flag that does not exist', () => {
    expect(unknownWords(root, 'xfam family splat x')).to.deep.equal(['splat']);
    expect(unknownWords(root, 'xfam doctor --fix --mend')).to.deep.equal(['--mend']);
  });

  for (const file of filesIn('examples', '.yaml')) {
    it(`${file} parses`, () => {
      expect(manifestProblems(file, readFileSync(file, 'utf8'))).to.deep.equal([]);
    });
  }
});
