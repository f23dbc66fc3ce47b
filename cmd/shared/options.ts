// Flags that several commands share. They follow kubectl.
import { InvalidArgumentError, Option, type Command } from 'commander';

/** The flags that choose a cluster and a user. They may stand before or after the command's name. */
export function clusterOptions(defaultNamespace = 'where the manager runs'): Option[] {
  const namespace = `the package manager's namespace (default: ${defaultNamespace})`;
  return [
    new Option('--kubeconfig <file>', 'the kubeconfig to use (default: $KUBECONFIG, or ~/.kube/config)'),
    new Option('--context <name>', 'the kubeconfig context to use'),
    new Option('-n, --namespace <name>', namespace).env('POD_NAMESPACE'),
    new Option('--as <user>', 'a user or ServiceAccount to impersonate'),
    new Option('--as-group <group>', 'a group to impersonate, with --as; may be repeated').argParser(repeated),
  ].map((option) => option.helpGroup('Cluster options:'));
}

/** `-o`, with `text` as the default. */
export function outputOption(...formats: readonly string[]): Option {
  return new Option('-o, --output <format>', 'the output format').choices(['text', ...formats]).default('text');
}

export function yesOption(): Option {
  return new Option('-y, --yes', 'do not ask before changing the cluster');
}

/** What `--exit-code` gives for a difference. 1 and 2 are taken by failure and wrong usage. */
export const EXIT_DIFFERENT = 3;

export function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}

/** Collects the values of a flag that may be repeated. */
export function repeated(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

/** Adds examples to --help, each a comment and its command. */
export function withExamples(command: Command, examples: Readonly<Record<string, string>>): Command {
  const lines = Object.entries(examples).map(([purpose, line]) => `  # ${purpose}\n  ${line}`);
  return command.addHelpText('after', `\nExamples:\n${lines.join('\n\n')}`);
}

/** Collects names that are separated by commas, from a flag that may be repeated. */
export function listed(text: string, earlier: readonly string[] = []): string[] {
  const names = text.split(',').flatMap((name) => name.trim() || []);
  if (names.length === 0) throw new InvalidArgumentError('Give one or more, separated by commas.');
  return [...earlier, ...names];
}
