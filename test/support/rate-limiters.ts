// The common kinds of rate limiter, each for `limit` calls in `windowMs`.

/** Each gives 0 for a call that it accepts, or else the time until it would. */
export const RATE_LIMITERS = {
  'fixed window'(limit, windowMs) {
    let [window, used] = [0, 0];
    return (now) => {
      if (window !== Math.floor(now / windowMs)) [window, used] = [Math.floor(now / windowMs), 0];
      return ++used <= limit ? 0 : windowMs - (now % windowMs);
    };
  },
  'sliding window'(limit, windowMs) {
    const times = [];
    return (now) => {
      while (times[0] <= now - windowMs) times.shift();
      if (times.length >= limit) return times[0] + windowMs - now;
      times.push(now);
      return 0;
    };
  },
  'token bucket'(limit, windowMs) {
    let [tokens, at] = [limit, 0];
    return (now) => {
      [tokens, at] = [Math.min(limit, tokens + ((now - at) * limit) / windowMs), now];
      if (tokens < 1) return ((1 - tokens) * windowMs) / limit;
      tokens--;
      return 0;
    };
  },
};
