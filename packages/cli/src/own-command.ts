/** What runs this same `brood` again, from a checkout or the package. A launcher's other end cannot run by itself. */
export const OWN_COMMAND = [
  process.execPath,
  ...process.execArgv,
  String(process.argv[1]).replace(/relaunched\.js$/, 'brood.js'),
];
