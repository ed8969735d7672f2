// Reads safetensors files, with no library beside the standard one.

#include <cctype>
#include <fstream>
#include <map>
#include <set>

namespace {

/// Just enough JSON for a file's header and for an index of shards.
struct Json {
  std::string text;
  std::vector<std::pair<std::string, Json>> members;

  const Json &operator[](const std::string &key) const {
    for (const auto &member : members)
      if (member.first == key)
        return member.second;
    throw std::runtime_error("no '" + key + "'");
  }

  static char next(std::istream &in) {
    char mark;
    if (!(in >> mark))
      throw std::runtime_error("it ends early");
    return mark;
  }

  static Json read(std::istream &in, int depth = 0) {
    Json value;
    const char first = next(in);
    if (depth > 32)
      throw std::runtime_error("it is nested too deeply");
    if (first == '"') {
      for (char c; in.get(c) && c != '"';)
        value.text += c == '\\' ? unescaped(in) : std::string(1, c);
    } else if (first == '{' || first == '[') {
      const char end = first == '{' ? '}' : ']';
      for (char mark = (in >> std::ws).peek() == end ? next(in) : ','; mark != end;
           mark = next(in)) {
        const std::string key = first == '{' ? read(in, depth + 1).text : "";
        if (mark != ',' || (first == '{' && next(in) != ':'))
          throw std::runtime_error("it is not JSON");
        value.members.emplace_back(key, read(in, depth + 1));
      }
    } else {
      for (value.text = first; std::isalnum(in.peek()) || std::strchr("+-.", in.peek());)
        value.text += char(in.get());
    }
    return value;
  }

  static std::string unescaped(std::istream &in) {
    const char c = char(in.get());
    if (const size_t at = std::string("bfnrt").find(c); at != std::string::npos)
      return {"\b\f\n\r\t"[at]};
    if (c != 'u')
      return {c};
    char digits[5] = {};
    in.read(digits, 4);
    const unsigned long n = std::stoul(digits, nullptr, 16);
    if (n < 0x80)
      return {char(n)};
    if (n < 0x800)
      return {char(0xc0 | n >> 6), char(0x80 | (n & 63))};
    return {char(0xe0 | n >> 12), char(0x80 | (n >> 6 & 63)), char(0x80 | (n & 63))};
  }
};

class Checkpoint {
public:
  /// A .safetensors file, or a folder with model.safetensors or with an index of shards.
  explicit Checkpoint(const std::string &path) : path(path) {
    const std::string single = path + "/model.safetensors", index = single + ".index.json";
    std::set<std::string> files;
    if (std::ifstream(single))
      files.insert(single);
    else if (std::ifstream in{index})
      parsing(index, [&] {
        const Json content = Json::read(in);
        for (const auto &shard : content["weight_map"].members)
          files.insert(path + "/" + shard.second.text);
      });
    else if (std::ifstream(path).peek() != EOF)
      files.insert(path);
    else
      throw std::runtime_error("there are no weights at '" + path +
                               "'. Give a .safetensors file, or the folder that has one.");
    for (const std::string &file : files)
      parsing(file, [&] { add(file); });
  }

  /// `type` is spelled as in 64x3xF32.
  Block load(const std::string &name, const std::string &type, size_t bytes) const {
    const auto found = tensors.find(name);
    if (found == tensors.end())
      throw std::runtime_error(path + " lacks the weight '" + name + "'");
    const Tensor &tensor = found->second;
    if (tensor.type != type)
      throw std::runtime_error("the weight '" + name + "' in " + path + " is " + tensor.type +
                               ", but this model was built for " + type);
    std::string data(bytes, 0);
    std::ifstream in(tensor.file, std::ios::binary);
    if (tensor.bytes != bytes || !in.seekg(tensor.start).read(&data[0], bytes))
      throw std::runtime_error(tensor.file + " is damaged or ends within '" + name +
                               "'. Fetch it again.");
    return upload(name, bytes, data.data(), bytes);
  }

private:
  struct Tensor {
    std::string file, type;
    uint64_t start, bytes;
  };

  template <class Work> static void parsing(const std::string &file, Work work) {
    try {
      work();
    } catch (const std::exception &error) {
      throw std::runtime_error("cannot read " + file + " (" + error.what() + "). Fetch it again.");
    }
  }

  void add(const std::string &file) {
    std::ifstream in(file, std::ios::binary);
    uint64_t length = 0;
    if (!in.read(reinterpret_cast<char *>(&length), sizeof length) || in.peek() != '{')
      throw std::runtime_error("it is missing, or is no safetensors file");
    const Json header = Json::read(in);
    for (const auto &member : header.members) {
      if (member.first == "__metadata__")
        continue;
      const Json &tensor = member.second;
      std::string type;
      for (const auto &size : tensor["shape"].members)
        type += size.second.text + "x";
      const auto &offsets = tensor["data_offsets"].members;
      const uint64_t begin = std::stoull(offsets.at(0).second.text);
      tensors[member.first] = {file, type + tensor["dtype"].text, sizeof length + length + begin,
                               std::stoull(offsets.at(1).second.text) - begin};
    }
  }

  std::string path;
  std::map<std::string, Tensor> tensors;
};

} // namespace
