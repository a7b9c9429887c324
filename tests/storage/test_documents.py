from mnemo.storage.durable import Documents


def test_a_large_document_that_is_kept_follows_its_file(tmp_path):
    reader, writer = Documents(tmp_path, keeps_large=True), Documents(tmp_path)
    for letter in "ab":
        writer.put("pairs", {"text": letter * 100_000})
        assert reader.get("pairs") is reader.get("pairs")
        assert reader.get("pairs") == {"text": letter * 100_000}
    writer.remove(["pairs"])
    assert reader.get("pairs") == {}
