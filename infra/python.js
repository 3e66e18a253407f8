import { homedir } from 'node:os';
import { join } from 'node:path';

/** The virtual environment in which the Python example is tested. `setup.js --python` makes it. */
export const PYTHON_ENVIRONMENT = join(homedir(), '.cache/brood-tests/python');
export const PYTHON = join(PYTHON_ENVIRONMENT, 'bin/python');
/** A copy of the example's requirements, made once they are installed. */
export const INSTALLED_REQUIREMENTS = join(PYTHON_ENVIRONMENT, 'requirements.txt');
