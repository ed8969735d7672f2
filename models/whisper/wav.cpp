#include "wav.h"

#include "scons_mlir/error.h"
#include "scons_mlir/mapped_file.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>
#include <numbers>
#include <numeric>

// Only its WAV decoder is used, and nothing else is compiled.
#define MA_API [[maybe_unused]] static
#define MA_NO_DEVICE_IO
#define MA_NO_ENCODING
#define MA_NO_ENGINE
#define MA_NO_FLAC
#define MA_NO_GENERATION
#define MA_NO_MP3
#define MA_NO_NODE_GRAPH
#define MA_NO_RESOURCE_MANAGER
#define MA_NO_THREADING
#define MINIAUDIO_IMPLEMENTATION
#include "miniaudio.h"

using scons_mlir::fail;

namespace {

struct Sound {
  std::vector<float> samples;
  size_t rate;
};

constexpr const char *convert = "Convert it, as with `ffmpeg -i FILE sound.wav`.";

/// The decoder would give silence for floats of another width, and nothing for other encodings.
bool isSupported(const ma_dr_wav &wav) {
  const int tag = wav.translatedFormatTag, bits = wav.bitsPerSample;
  return (tag == MA_DR_WAVE_FORMAT_PCM && bits <= 32) ||
         (tag == MA_DR_WAVE_FORMAT_IEEE_FLOAT && (bits == 32 || bits == 64)) ||
         ((tag == MA_DR_WAVE_FORMAT_ALAW || tag == MA_DR_WAVE_FORMAT_MULAW) && bits == 8);
}

/// A file that was written to a pipe looks the same, so this is no error.
void warnIfCutShort(std::string_view bytes) {
  uint32_t promised;
  std::memcpy(&promised, bytes.data() + 4, sizeof promised);
  if (bytes.starts_with("RIFF") && promised > bytes.size())
    std::fputs("warning: the file is shorter than its header says. It may be truncated.\n", stderr);
}

Sound decode(std::string_view bytes) {
  ma_dr_wav wav;
  if (bytes.empty() || !ma_dr_wav_init_memory(&wav, bytes.data(), bytes.size(), nullptr))
    fail(bytes.starts_with("RIFF") ? "its WAV header is damaged. " : "it is not a WAV file. ",
         convert);
  const std::unique_ptr<ma_dr_wav, decltype(&ma_dr_wav_uninit)> closing(&wav, ma_dr_wav_uninit);
  if (!isSupported(wav))
    fail("it has ", wav.bitsPerSample, "-bit samples in WAV's format ", wav.translatedFormatTag,
         ", and not PCM, floats, A-law or mu-law. ", convert);

  // The decoder scales 8 bits so that their silence, 128, is not 0.
  const bool isUnsigned =
      wav.translatedFormatTag == MA_DR_WAVE_FORMAT_PCM && wav.bitsPerSample == 8;
  const auto centred = [&](float x) { return isUnsigned ? (x * 255 - 1) / 256 : x; };
  constexpr size_t block = 4096;
  Sound sound{{}, wav.sampleRate};
  std::vector<float> frames(block * wav.channels);
  while (const size_t count = ma_dr_wav_read_pcm_frames_f32(&wav, block, frames.data()))
    for (const float *at = frames.data(); at < frames.data() + count * wav.channels;
         at += wav.channels)
      sound.samples.push_back(centred(std::accumulate(at, at + wav.channels, 0.f) / wav.channels));
  if (sound.samples.empty())
    fail("it has no samples. Record it again.");
  if (!std::ranges::all_of(sound.samples, [](float x) { return std::isfinite(x); }))
    fail("some of its samples are NaN or infinite. Record it again.");
  warnIfCutShort(bytes);
  return sound;
}

/// By a sinc under a Blackman window. miniaudio's own resampler is linear, and dulls the sound.
std::vector<float> resample(const Sound &sound, size_t rate) {
  using std::numbers::pi;
  constexpr double zeroCrossings = 48;
  const size_t common = std::gcd(rate, sound.rate), up = rate / common, down = sound.rate / common;
  const double cutoff = 0.96 * std::min(1.0, double(up) / down);
  const size_t reach = std::ceil(zeroCrossings / cutoff);
  std::vector<float> padded(reach), taps(2 * reach);
  padded.insert(padded.end(), sound.samples.begin(), sound.samples.end());
  padded.resize(padded.size() + reach);

  std::vector<float> result((sound.samples.size() * up + down - 1) / down);
  // Results that are `up` apart lie alike between the samples, and so share their taps.
  for (size_t first = 0; first < std::min(up, result.size()); ++first) {
    for (size_t tap = 0; tap < taps.size(); ++tap) {
      const double x = pi * (tap + 1.0 - reach - double(first * down % up) / up);
      const double window = 0.42 + 0.5 * std::cos(x / reach) + 0.08 * std::cos(2 * x / reach);
      taps[tap] = window * (x ? std::sin(cutoff * x) / x : cutoff);
    }
    for (size_t i = first; i < result.size(); i += up)
      result[i] = std::transform_reduce(taps.begin(), taps.end(), &padded[i * down / up + 1], 0.f);
  }
  return result;
}

} // namespace

std::vector<float> loadWav(const std::string &path, size_t rate) {
  Sound sound;
  scons_mlir::concerning(path, [&] { sound = decode(scons_mlir::MappedFile(path).bytes()); });
  return sound.rate == rate ? std::move(sound.samples) : resample(sound, rate);
}
