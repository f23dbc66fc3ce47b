import { Argument, Command, Option } from 'commander';
import type { KubeObject } from '../apis/kubernetes.ts';
import { CONFIGURATIONS, FUNCTIONS, PROVIDERS } from '../apis/package.ts';
import { listIfServed } from '../pkg/cluster/read.ts';
import { withCluster, type ClusterFlags } from './shared/cluster.ts';
import { withExamples } from './shared/options.ts';
import { print } from './shared/terminal.ts';

/** Each script passes the words typed so far to `--candidates`, and offers files when xfam offers nothing. */
const SCRIPTS = {
  bash: `_xfam() {
  local words
  read -ra words <<<"\${COMP_LINE:0:COMP_POINT}"
  [[ \${COMP_LINE:COMP_POINT-1:1} == " " ]] && words+=("")
  mapfile -t COMPREPLY < <(xfam completion bash --candidates -- "\${words[@]:1}" 2>/dev/null)
}
complete -o default -F _xfam xfam`,
  zsh: `#compdef xfam
_xfam() {
  local -a candidates=(\${(f)"$(xfam completion zsh --candidates -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#candidates )); then compadd -a candidates; else _files; fi
}
compdef _xfam xfam`,
  fish: `function __xfam_candidates
  set -l current (commandline -ct)
  xfam completion fish --candidates -- (commandline -opc)[2..] "$current" 2>/dev/null | string match -r '.+'
  or __fish_complete_path "$current"
end
complete -c xfam -f -a '(__xfam_candidates)'`,
};

/** The kinds whose names complete a command's argument, by the argument's name. */
const NAMED_KINDS = new Map([
  ['package', [PROVIDERS, CONFIGURATIONS, FUNCTIONS]],
  ['provider', [PROVIDERS]],
  ['monolith', [PROVIDERS]],
] as const);

/** A cluster that does not answer must not hang the shell. */
const LOOKUP_MS = 5000;

export function completionCommand(): Command {
  const command: Command = new Command('completion')
    .description("Print a shell's script for completing xfam's commands, flags and the names of packages.")
    .addArgument(new Argument('<shell>', 'the shell').choices(Object.keys(SCRIPTS)))
    .addOption(new Option('--candidates', 'print the completions of the words after --').hideHelp())
    .allowExcessArguments()
    .action(async (shell: keyof typeof SCRIPTS, flags: { readonly candidates?: boolean }) => {
      if (!flags.candidates || !command.parent) return print(SCRIPTS[shell]);
      setTimeout(() => process.exit(), LOOKUP_MS).unref();
      for (const word of await findCandidates(command.parent, command.args.slice(1), listPackageNames)) print(word);
    });
  return withExamples(command, {
    'In ~/.bashrc': 'source <(xfam completion bash)',
    'In ~/.zshrc, after compinit': 'source <(xfam completion zsh)',
    'In ~/.config/fish/config.fish': 'xfam completion fish | source',
  });
}

/**
 * The completions of the last of `words`: a flag's choices, flags, subcommands, or what `listNames` gives for the
 * command's argument. `listNames` gets the cluster flags among the earlier words.
 */
export async function findCandidates(
  root: Command,
  words: readonly string[],
  listNames: (argument: string, flags: ClusterFlags) => Promise<string[]>,
): Promise<string[]> {
  const [current = '', values] = [words.at(-1), new Map<string, string>()];
  let command = root;
  let awaitsValue: Option | undefined;
  for (const word of words.slice(0, -1)) {
    const [flag, value] = word.split(/=(.*)/);
    const option = awaitsValue ?? command.options.find(({ long, short }) => flag === long || flag === short);
    if (option) values.set(option.attributeName(), awaitsValue ? word : (value ?? ''));
    else command = command.commands.find((child) => child.name() === word) ?? command;
    awaitsValue = !awaitsValue && option?.required && value === undefined ? option : undefined;
  }

  const all = async () => {
    if (awaitsValue) return awaitsValue.argChoices ?? [];
    if (current.startsWith('-'))
      return command
        .createHelp()
        .visibleOptions(command)
        .flatMap(({ long }) => long ?? []);
    const [argument] = command.registeredArguments;
    if (!argument) return command.commands.map((child) => child.name());
    const flags = { kubeconfig: values.get('kubeconfig'), context: values.get('context'), as: values.get('as') };
    return argument.argChoices ?? listNames(argument.name(), flags);
  };
  return (await all()).filter((candidate) => candidate.startsWith(current));
}

async function listPackageNames(argument: string, flags: ClusterFlags): Promise<string[]> {
  const kinds = [...NAMED_KINDS].flatMap(([name, named]) => (name === argument ? [...named] : []));
  if (kinds.length === 0) return [];
  const lists = await withCluster(flags, ({ kube }) =>
    Promise.all(kinds.map((kind) => listIfServed(kube.metadata<KubeObject>(kind)))),
  );
  return lists.flat().map(({ metadata }) => metadata.name);
}
