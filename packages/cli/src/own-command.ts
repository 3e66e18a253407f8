/** What runs this same `brood` again, from a checkout or the package. relaunched.js cannot run by itself. */
export const OWN_COMMAND = [
  process.execPath,
  ...process.execArgv,
  String(process.argv[1]).replace(/relaunched\.js$/, 'brood.js'),
];
