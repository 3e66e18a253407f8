// Cloud profiles: their settings, what each offers, and the address of a machine made from one.
import { z } from 'zod';
import { absolutePath, count } from './fields.ts';

const text = z.string().min(1);
/** A dot is allowed because clouds name sizes that way, as in `c7i.large`. */
const label = z.string().regex(/^[a-zA-Z0-9][\w.-]{0,63}$/, 'must be 1 to 64 letters, digits, ".", "_" or "-"');

const HOST_KEY = /(?:^|\s)(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp(?:256|384|521))\s+(AAAA[A-Za-z0-9+/]+=*)(?:\s|$)/;

/** A line of a `.pub` file or of `known_hosts`, cut down to its type and key. */
const hostKeySchema = z
  .string()
  .regex(HOST_KEY, 'must be a public key such as "ssh-ed25519 AAAA…", from /etc/ssh/ssh_host_ed25519_key.pub')
  .transform((line) => HOST_KEY.exec(line)?.slice(1).join(' ') ?? line);

export const sshEndpointSchema = z.strictObject({
  host: text,
  port: count.max(65_535).default(22),
  user: text,
  /** The host must prove that it has this key. */
  hostKey: hostKeySchema,
});
export type SshEndpoint = z.infer<typeof sshEndpointSchema>;

const commonFields = {
  /** Shown to models. */
  description: z.string().max(500).optional(),
  /** Refuses new children with this reason. Those already placed carry on. */
  disabledReason: text.max(500).optional(),
  defaultOs: label.optional(),
  defaultMachineClass: label.optional(),
  /** A machine that is silent for this long is lost. */
  unreachableSeconds: z.number().min(1).max(3600).default(30),
};

const sshFields = {
  identityFile: absolutePath,
  passphrase: text.optional(),
  /** Holds the children's folders. A relative path starts at the user's home. */
  folder: text.default('brood'),
};

const dockerProfileSchema = z.strictObject({
  ...commonFields,
  provider: z.literal('docker'),
  image: text,
  /** Default: what `DOCKER_HOST` names, else Docker's usual socket. */
  socketPath: absolutePath.optional(),
  /** `none`, `bridge`, or the name of a Docker network. */
  network: text.default('none'),
  /** Default: the image's. */
  user: text.optional(),
  /** The default is one that any user can make in the usual base images. */
  folder: absolutePath.default('/var/tmp/brood'),
  machineClasses: z
    .record(label, z.strictObject({ cpus: z.number().min(0.01), memoryMb: z.int().min(16) }))
    .default({ standard: { cpus: 1, memoryMb: 2048 } }),
});

const sshProfileSchema = z.strictObject({
  ...commonFields,
  ...sshFields,
  provider: z.literal('ssh'),
  hosts: z.array(
    sshEndpointSchema.extend({
      /** How many children it holds at once. */
      capacity: count.max(1000).default(4),
      os: label.default('linux'),
      machineClass: label.default('standard'),
    }),
  ),
});

const commandProfileSchema = z.strictObject({
  ...commonFields,
  ...sshFields,
  provider: z.literal('command'),
  /** The executable, and any arguments that go before ours. */
  command: z.tuple([text], z.string()),
  /** All that it gets of an environment, beside `PATH` and `HOME`. */
  env: z.record(z.string(), z.string()).default({}),
  timeoutSeconds: count.max(86_400).default(600),
  /** How long a new machine may take to accept a connection. */
  bootSeconds: count.default(180),
  machineClasses: z
    .record(
      label,
      z.strictObject({
        systems: z.array(label).min(1).default(['linux']),
        cpus: z.number().positive().optional(),
        memoryMb: count.optional(),
      }),
    )
    .prefault({ standard: {} }),
});

const anyProfileSchema = z.discriminatedUnion('provider', [
  dockerProfileSchema,
  sshProfileSchema,
  commandProfileSchema,
]);
export type Profile = z.infer<typeof anyProfileSchema>;
export type ProfileOf<P extends Profile['provider']> = Extract<Profile, { provider: P }>;

const profileSchema = anyProfileSchema.superRefine((profile, context) => {
  const complain = (key: string, message: string) => context.addIssue({ code: 'custom', path: [key], message });
  if (optionsOf(profile).length === 0) {
    return complain(profile.provider === 'ssh' ? 'hosts' : 'machineClasses', 'must not be empty');
  }
  const { defaultOs: os, defaultMachineClass: machineClass } = profile;
  const system = choose(profile, { os });
  const size = choose(profile, { os, machineClass });
  if (!system.ok) complain('defaultOs', system.problem);
  else if (!size.ok) complain('defaultMachineClass', size.problem);
});

export const cloudWorkersSchema = z
  .strictObject({
    profiles: z.record(label, profileSchema).default({}),
    /** How long a spawn's receipt waits for its machine. */
    dispatchTimeoutSeconds: count.max(3600).default(600),
    idleMinutes: z.number().positive().default(10),
    /** How often machines that no session has are looked for. */
    sweepMinutes: z.number().positive().default(10),
  })
  .prefault({});

/** How to reach a placed machine. Plain JSON with no secret: credentials stay in the profile. */
export interface Address {
  /** The same for every attempt to provision one id in one installation. */
  name: string;
  /** An absolute path on the machine, which holds the child's checkouts. */
  folder: string;
  route: { via: 'docker'; container: string } | ({ via: 'ssh' } & SshEndpoint);
}

export interface MachineChoice {
  os: string;
  machineClass: string;
}

interface MachineOption extends MachineChoice {
  cpus?: number;
  memoryMb?: number;
}

/** Every pair of system and size that a profile can make, in the order that it lists them. */
function optionsOf(profile: Profile): MachineOption[] {
  switch (profile.provider) {
    case 'docker':
      return Object.entries(profile.machineClasses).map(([machineClass, size]) => ({
        os: 'linux',
        machineClass,
        ...size,
      }));
    case 'ssh':
      return profile.hosts.map(({ os, machineClass }) => ({ os, machineClass }));
    case 'command':
      return Object.entries(profile.machineClasses).flatMap(([machineClass, { systems, ...size }]) =>
        systems.map((os) => ({ os, machineClass, ...size })),
      );
  }
}

const distinct = (options: MachineOption[], key: keyof MachineChoice) => [
  ...new Set(options.map((option) => option[key])),
];

type Chosen = { ok: true; value: MachineChoice } | { ok: false; key: keyof MachineChoice; problem: string };

function choose(profile: Profile, wanted: Partial<MachineChoice>): Chosen {
  const all = optionsOf(profile);
  const os = wanted.os ?? profile.defaultOs ?? all[0]?.os;
  const options = all.filter((option) => option.os === os);
  const [first] = options;
  if (!first) {
    return { ok: false, key: 'os', problem: `"${os}" is not offered (systems: ${distinct(all, 'os').join(', ')})` };
  }
  const classes = distinct(options, 'machineClass');
  const machineClass =
    wanted.machineClass ?? classes.find((each) => each === profile.defaultMachineClass) ?? first.machineClass;
  if (classes.includes(machineClass)) return { ok: true, value: { os: first.os, machineClass } };
  const problem = `"${machineClass}" is not offered on ${os} (classes: ${classes.join(', ')})`;
  return { ok: false, key: 'machineClass', problem };
}

/** Fills in a profile's defaults, or says why it cannot make such a machine for a new child. */
export function resolveMachineChoice(
  profile: Profile,
  wanted: Partial<MachineChoice>,
): { ok: true; value: MachineChoice } | { ok: false; error: string } {
  if (profile.disabledReason) return { ok: false, error: `placement.profileId: disabled: ${profile.disabledReason}` };
  const chosen = choose(profile, wanted);
  return chosen.ok ? chosen : { ok: false, error: `placement.${chosen.key}: ${chosen.problem}.` };
}

/** What a model may know of a profile. */
export function describeProfile(profile: Profile) {
  const options = optionsOf(profile);
  const defaults = choose(profile, {});
  return {
    provider: profile.provider,
    description: profile.description,
    available: !profile.disabledReason,
    disabledReason: profile.disabledReason,
    defaults: defaults.ok ? defaults.value : undefined,
    systems: distinct(options, 'os'),
    machineClasses: distinct(options, 'machineClass').map((id) => {
      const matching = options.filter((option) => option.machineClass === id);
      return { id, systems: distinct(matching, 'os'), cpus: matching[0]?.cpus, memoryMb: matching[0]?.memoryMb };
    }),
  };
}
