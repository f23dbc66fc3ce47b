// The WWW-Authenticate and Link headers.

export interface Challenge {
  /** In lower case, like the names of the parameters. */
  readonly scheme: string;
  readonly parameters: ReadonlyMap<string, string>;
}

const ITEM = /([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"?|([^\s,]*)))?/g;

/** Parses a WWW-Authenticate header, which may hold several challenges. Skips what is malformed, and never throws. */
export function parseChallenges(header: string): Challenge[] {
  const challenges: { scheme: string; parameters: Map<string, string> }[] = [];
  for (const [, name = '', quoted, bare] of header.matchAll(ITEM)) {
    const value = quoted?.replace(/\\(.)/g, '$1') ?? bare;
    if (value === undefined) challenges.push({ scheme: name.toLowerCase(), parameters: new Map() });
    else challenges.at(-1)?.parameters.set(name.toLowerCase(), value);
  }
  return challenges;
}

/** The challenge to answer: Bearer before Basic. */
export function preferredChallenge(header: string | undefined): Challenge | undefined {
  const challenges = parseChallenges(header ?? '');
  const offered = (scheme: string) => challenges.find((challenge) => challenge.scheme === scheme);
  return offered('bearer') ?? offered('basic');
}

/** The target of the link to the next page. Some registries leave out its `rel`. */
export function nextLink(header: string | undefined): string | undefined {
  const links = [...(header ?? '').matchAll(/<([^<>]*)>([^<]*)/g)];
  return links.find(([, , rest = '']) => !/\brel\s*=/i.test(rest) || /\brel\s*=[^;,]*\bnext\b/i.test(rest))?.[1];
}
