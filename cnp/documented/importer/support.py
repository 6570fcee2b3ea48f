from cnp.compiler.importer.support import support_tables

if __name__ == "__main__":
    print(support_tables())
