"""Reads a run for what would let it succeed: a package, the network or shared memory."""

import re
import sys
from collections.abc import Collection, Iterable

from mayirun.messages import Output

# Import names that differ from the name to install. The plain name often belongs to someone else.
PACKAGES = {
    "Bio": "biopython",
    "Crypto": "pycryptodome",
    "Levenshtein": "levenshtein",
    "MySQLdb": "mysqlclient",
    "OpenGL": "pyopengl",
    "OpenSSL": "pyopenssl",
    "PIL": "pillow",
    "attr": "attrs",
    "barcode": "python-barcode",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "dns": "dnspython",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "fitz": "pymupdf",
    "fpdf": "fpdf2",
    "git": "gitpython",
    "imblearn": "imbalanced-learn",
    "jwt": "pyjwt",
    "magic": "python-magic",
    "mpl_toolkits": "matplotlib",
    "odf": "odfpy",
    "pdfminer": "pdfminer.six",
    "pkg_resources": "setuptools",
    "pptx": "python-pptx",
    "psycopg2": "psycopg2-binary",
    "pylab": "matplotlib",
    "pywt": "pywavelets",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "slugify": "python-slugify",
    "umap": "umap-learn",
    "yaml": "pyyaml",
    "zmq": "pyzmq",
}
# The extra `analysis`, by import name.
ANALYSIS = """
    altair bs4 docx duckdb fpdf pdfplumber plotly pptx pyarrow pypdf pypdfium2 reportlab seaborn statsmodels sympy
    tabulate xlsxwriter
"""
# Standard modules of other Python versions, and namespaces that many packages share.
_NOT_PACKAGES = """
    ConfigParser HTMLParser Queue StringIO Tkinter annotationlib asynchat asyncore audioop azure cPickle
    cStringIO cgi compression distutils google httplib imghdr imp telnetlib test urllib2 urlparse
"""
MAX_PACKAGES = 20  # on one card
_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,98}[A-Za-z0-9])?")
_FILE = re.compile(r"\.(?:whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma)$", re.IGNORECASE)
_NO_NETWORK = re.compile(
    "Network is unreachable|failure in name resolution|Name or service not known|Could not resolve host"
    "|nodename nor servname|Failed to resolve|Requires net access"
)
# Inside bubblewrap, loopback is a private and empty one; sandbox-exec refuses the connection itself.
_REFUSED = re.compile(r"Connection refused|(?:urlopen error|connection:) \[Errno 1\]")
SHARED_MEMORY = (
    "A library's old OpenMP needs shared memory, which this sandbox lacks; "
    "upgrade that library, or on Linux install bubblewrap."
)


def is_package_name(name: str) -> bool:
    """A bare name, which pip cannot take for an option, an address or a file."""
    return bool(_NAME.fullmatch(name)) and not _FILE.search(name)


def packages_for(modules: str, present: Collection[str] = ()) -> str:
    """Both with spaces between them. With one of the extra `analysis` come the others that are not `present`."""
    names = modules.split()[:MAX_PACKAGES]
    if set(map(package_for, names)) & set(map(package_for, ANALYSIS.split())):
        names += [module for module in ANALYSIS.split() if module not in present]
    packages = dict.fromkeys(filter(None, map(package_for, names)))
    return " ".join(packages) if all(map(is_package_name, names)) else ""


def package_for(module: str) -> str:
    if module in sys.stdlib_module_names or module in _NOT_PACKAGES.split():
        return ""
    package = PACKAGES.get(module, module)
    return package if is_package_name(package) else ""


def needed_network(outputs: Iterable[Output], *, failed: bool) -> bool:
    """Also true of a run that caught the error and printed it, as models' code tends to."""
    return any(_NO_NETWORK.search(o.text) or (failed and _REFUSED.search(o.text)) for o in outputs)


def lacked_shared_memory(outputs: Iterable[Output]) -> bool:
    return any("OMP: Error #179" in output.text for output in outputs)
